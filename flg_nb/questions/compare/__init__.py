"""Do two systems differ?"""
