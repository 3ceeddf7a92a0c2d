from gepkit.cli.main import main_of_process

raise SystemExit(main_of_process())
