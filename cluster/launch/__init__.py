"""Files that launch a search on Kubernetes, Slurm or a cloud."""
