"""Starting Ray, joining a cluster, and asking it about its nodes and jobs."""
