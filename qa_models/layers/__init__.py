"""The layers that readers are built from. Padding never affects a real token's output."""
