"""Is it more than a simpler account gives?"""
