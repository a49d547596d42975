"""Many trials: the whole spec, the policy, the run record and Ray."""
