# shellcheck shell=bash
# Asks until the pane shows the size, since tmux tells a pane of a new one in its own time.
await_size() {
    for _ in {1..100}; do
        tmux send-keys "echo size \$(stty size)" Enter
        sleep 0.1
        tmux capture-pane -p | grep -m1 -o "size $1" && return
    done
    return 1
}

tmux new-session -d -x 100 -y 30 sh
await_size "30 100"
tmux resize-window -x 60 -y 20
await_size "20 60"
tmux kill-server
