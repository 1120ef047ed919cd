"""The fleet as its owner sees it now. These are read-only questions for `Runtime.consult`."""
