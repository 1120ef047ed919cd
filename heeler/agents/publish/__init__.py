"""Turn a tick's diagnoses and plans into finding, incident and action records, if they have changed."""
