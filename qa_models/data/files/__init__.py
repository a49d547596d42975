"""Where bytes come from: local files, folders of shards and the Hugging Face Hub."""
