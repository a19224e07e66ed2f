"""Work out what a test asks of its host: cards, ports and device ids.

`launches` picks the calls that start something out of a trace from `checks.interpreter`. On top of it, `card_demand`
counts the cards, with the help of `engine_wrappers`, and `ports` and `devices` find literal ports and device ids.
`claims` has what those two share.

For YAML files, `server_yaml` finds the command lines of servers, and `config_cards` counts their cards. `hosts` tells
whether a file is for several hosts, and `yaml_users` how much a literal port or id in it matters.

`lane_sizes` says how many cards the plan gives a test, and `processes` whether its file shares a process with others.
`versions` finds the versions of a package that the project supports.

Nothing here makes a finding: the rules do that. `adopt` also uses `card_demand`, to propose the sizes of lanes.
"""
