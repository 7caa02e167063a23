"""What moves them?"""
