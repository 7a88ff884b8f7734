from kmine.cli import main

main()
