from toolstate._cli import main

main(prog_name="toolstate")
