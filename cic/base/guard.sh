# Kills a child process and its family when told to, or when cic dies.
#
# Reads the child's pid from a pipe that only we hold, then blocks on it. A line means TERM; the
# pipe's end, even by our SIGKILL, means KILL. Codex gives its helpers and MCP servers groups of
# their own, so its family is its session, and whatever descends from that while it lives.
# All are held still until the list stops growing: a sandbox that is half set up would otherwise
# start a process in a new session, which outlives its parent. So only codex's own group may run
# again; the rest die first, since codex would wait for them.
trap '' HUP INT TERM
read leader || exit
family() {
    ps -A -o pid= -o ppid= -o pgid= -o sess= | awk -v own="$leader" -v spared="$1" '
    { parent[listed[NR] = $1] = $2; group[$1] = $3; if ($3 == own || $4 == own) inside[$1] = 1 }
    END {
        for (row = 1; row <= NR; row++) {
            at = pid = listed[row]
            while ((at in parent) && !(at in inside) && at + 0 > 1) at = parent[at]
            if ((at in inside) && group[pid] != spared) print pid, -pid
        }
    }'
}
read order
for round in 1 2 3 4 5 6 7 8 9; do
    kill -STOP "-$leader" $known
    now=$(family)
    [ "$now" = "$known" ] && break
    known=$now
done
if [ -n "$order" ]; then
    kill -KILL $(family "$leader")
    kill -TERM "-$leader"; kill -CONT "-$leader"; read order
fi
kill -KILL "-$leader" $known
kill -KILL "-$leader" $(family)
