"""From YAML to validated settings, with a message that names the place and cause of an error."""
