from msgbrowse.cli import main

main(prog_name="msgbrowse")
