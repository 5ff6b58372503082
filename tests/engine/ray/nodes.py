"""A Ray cluster of two nodes on loopback. It prints its address, and ends with its input.

The line "kill" makes it kill its second node, and "start" start another. It echoes each when done.
"""

import sys

from ray.cluster_utils import Cluster

from judgeline.engine.ray.connection import discreet, node_options

with discreet():
    cluster = Cluster()
    try:
        nodes = [cluster.add_node(**node_options(2)) for _ in range(2)]
        print(cluster.address, flush=True)
        for line in sys.stdin:
            if line == "kill\n":
                cluster.remove_node(nodes.pop(), allow_graceful=False)
            else:
                nodes.append(cluster.add_node(**node_options(2)))
            print(line, end="", flush=True)
    finally:
        cluster.shutdown()
