extends: kmine-base-holle
backbone: facebook/bart-large
