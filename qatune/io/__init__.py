"""What the public calls read and write: data sources, output files and progress bars."""
