extends: kmine-base-wow
backbone: facebook/bart-large
