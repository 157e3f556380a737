"""`fleetcuda build`: one wheel for each kind of target, built on a host and kept on the controller."""
