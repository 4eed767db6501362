from clinigate.cli import main

main()
