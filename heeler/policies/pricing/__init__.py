"""What each option is expected to cost, in dollars.

`options` lists the options for some `inputs`, and `costs` prices each as lost job time, idle hardware and
parts, and labour. A remedy's price includes the stronger remedies that follow if it fails (`escalation`).
"""
