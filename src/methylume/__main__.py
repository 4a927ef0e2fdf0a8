from methylume.cli.main import main

main()
