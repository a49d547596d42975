"""How often the audit is right, on simulated searches whose truth is known."""
