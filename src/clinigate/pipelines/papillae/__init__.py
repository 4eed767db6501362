"""The papillae study: agreement with manual counts, group differences and a heat map."""
