from smart_recorder.cli import link

configure = link.add_options
run = link.node_runner("link_receiver")
