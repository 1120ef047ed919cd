"""The execute agent: it turns plans into tasks, and follows each node until it is handed back."""
