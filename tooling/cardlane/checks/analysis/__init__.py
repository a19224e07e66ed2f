"""Work out what a test asks of its host: cards, ports and device ids.

`launches` picks the calls that start something out of a trace from `checks.interpreter`. On top of it, `card_demand`
counts the cards, and `ports_and_devices` finds literal ports and device ids. `server_yaml` finds the command lines of
servers in YAML files.

Nothing here makes a finding: the rules do that. `adopt` also uses `card_demand`, to propose the sizes of lanes.
"""
