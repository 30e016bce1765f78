from cic.cli.entry import main

main()
