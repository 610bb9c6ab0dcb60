"""Reading tables and graphs, and writing files whole or not at all."""
