"""The local models that score: a small encoder that ranks messages and names topics, and a verifier of facts.

They use neither the database nor the network. `models` describes both, and `install` builds them from downloaded base
files and our trained weights, through `bert` and `t5`. `encoder` (with `inputs`) and `verifier` run them, and
`confidence` turns their scores into one probability.
"""
