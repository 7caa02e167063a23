"""The five questions, a folder each."""
