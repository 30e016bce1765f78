# A part of the wrapper: answers Codex's search for skills where there is nothing to find.
#
# Before each turn, Codex starts a sandbox for every place that could hold a project's skills or
# their manifest: two at least, and sixty if there is a skill. Each runs its file helper, which
# takes one JSON request on stdin. Any other request is passed on whole, so a Codex that words
# them otherwise is only slower. This runs outside the sandbox, so it answers in the helper's own
# words, and never for a link: by one, a command could ask whether any hidden file exists.
answer_probe() {
  local words word path error='{"code":-32004,"message":"No such file or directory (os error 2)"}' errors=
  IFS='"' read -r -a words <<< "$rest"
  for word in "${words[@]}"; do
    case $word in
      file:///*.agents/skills | file:///*-plugin/plugin.json)
        word=${word#file://}
        printf -v path %b "${word//%/\\x}"
        [[ -e $path || -L $path || -L ${path%/*} ]] && return
        errors+=",{\"Err\":$error}" ;;
      *://*) return ;;
    esac
  done
  case ${errors:+$rest} in
    \"*null\}) echo '{"status":"error","payload":'"$error}" ;;
    Batch\"*null\}) echo '{"status":"ok","payload":{"operation":"fs/getMetadataBatch",' \
      '"response":{"results":['"${errors#,}]}}}" ;;
    *) return ;;
  esac
  exit
}
if [[ ${!#} == --codex-run-as-fs-helper && -p /dev/stdin ]]; then
  stat='{"operation":"fs/getMetadata' rest=
  LC_ALL=C IFS= read -r -N ${#stat} start
  [[ $start == "$stat" ]] && IFS= read -r -d '}' rest && rest+='}' && answer_probe
  exec < <(printf %s "$start$rest"; command -p cat)
fi
