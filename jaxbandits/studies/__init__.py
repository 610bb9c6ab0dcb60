"""Study files, the built-in studies, the demo and the picture of a confidence set."""
