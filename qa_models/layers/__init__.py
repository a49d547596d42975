"""The layers that readers are built from. Padding never changes what a real token gets."""
