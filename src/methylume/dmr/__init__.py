"""Site tests, region calling and the choice of markers."""
