"""By what mechanism?"""
