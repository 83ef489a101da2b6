"""PIUnet and its variants: Valsesia and Magli, IEEE TGRS, 2022, doi 10.1109/TGRS.2021.3130673."""
