package redis

import "time"

// calm is how long after a lease has changed hands every node's load is known to the others.
const calm = 2*renewal + 100*time.Millisecond

// spread asks back the leases that a node holds beyond its share. The keeper is locked.
func (k *keeper) spread() {
	if time.Since(k.changed) < calm {
		return
	}
	wanted := map[string][]*lease{}
	for l := range k.claims {
		if l.heir != "" {
			return // the loads will be wrong until this one has moved
		}
		if len(l.rivals) > 0 {
			wanted[l.node] = append(wanted[l.node], l)
		}
	}
	for node, leases := range wanted {
		rivals := make([]map[string]int, len(leases))
		for i, l := range leases {
			rivals[i] = l.rivals
		}
		for i, heir := range heirs(k.loads[node], rivals) {
			if heir != "" {
				leases[i].heir = heir
				k.loads[node]--
				leases[i].closeDone()
			}
		}
	}
}

// heirs picks, for each route, the node to give it to or "". The holder has load leases in all, and
// rivals has the loads of the nodes that wait for each route.
//
// A route moves only to a node with at least two fewer, so that it has no reason to move back.
// Other holders may be giving at the same moment, so none goes below the mean.
func heirs(load int, rivals []map[string]int) []string {
	loads := map[string]int{}
	for _, waiting := range rivals {
		for node, theirs := range waiting {
			loads[node] = max(loads[node], theirs)
		}
	}
	total := load
	for _, theirs := range loads {
		total += min(theirs, load)
	}
	share := total / (len(loads) + 1)

	chosen := make([]string, len(rivals))
	for i, waiting := range rivals {
		heir := ""
		for node := range waiting {
			if heir == "" || loads[node] < loads[heir] {
				heir = node
			}
		}
		if heir != "" && load > share && load-loads[heir] >= 2 && (load > share+1 || loads[heir] < share) {
			chosen[i] = heir
			loads[heir]++
			load--
		}
	}
	return chosen
}
