extends: kmine-base-wow
history_size: 1
