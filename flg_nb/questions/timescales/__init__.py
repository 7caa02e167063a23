"""How fast do the states move, and at what rhythm?"""
