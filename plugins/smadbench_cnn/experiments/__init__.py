"""The three experiments of Sardari et al. 2019, on any study with several views."""
