from pantheon360.cli import main

main()
