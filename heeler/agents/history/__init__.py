"""What past faults and remedies say: a node's risk of failing, and a remedy's chance of working."""
