"""What to play: grids, their cells, and families of instances."""
