from irsr.cli.main import console

console()
