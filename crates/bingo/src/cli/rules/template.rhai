// A rule has a block for each type of fact that it wants.
//   See a session's facts:   bingo log --facts
//   Try this file on them:   bingo rules replay --rule THIS_FILE
//
// Types:    user.prompt_submitted, model.response_started, model.response_completed,
//           tool.before, tool.after, file.changed
// Reads:    fact, state (changed_files, failures, ran_since_change, last_claim, cwd)
// Keeps:    memory, a map of its own that lasts as long as the session
// Actions:  ask, deny (both for tool.before only), tell, note, run, send_back, stop

on "tool.before" {
    if fact.writes.some(|path| path.ends_with(".lock")) {
        ask("it edits a lock file by hand");
    }
}

on "file.changed" {
    memory.changes = (memory.changes ?? 0) + 1;
    if memory.changes % 50 == 0 {
        tell(`${memory.changes} file changes so far; a commit would keep them safe`);
    }
}
