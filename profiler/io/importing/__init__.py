"""CK's instance lists, turned into families.

text -> entries (named parameters) -> counterparts on each target -> merged outcomes -> YAML
"""
