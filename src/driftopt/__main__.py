from driftopt.cli import main

main()
