"""What makes a study the same study, and the folder that holds what is done of it."""
