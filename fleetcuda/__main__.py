from fleetcuda.cli import main

main()
