"""The rules that attribute a finding to another finding, a shared part or a version."""
