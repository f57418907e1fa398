;;; patchbay.el --- Any coding agent, beside your language server  -*- lexical-binding: t; coding: utf-8 -*-

;; For Emacs 30.  Install it with
;;   patchbay setup emacs > ~/.emacs.d/patchbay.el
;; and put (load "~/.emacs.d/patchbay") in your init file.
;;
;; Eglot runs one server a buffer, so leave eglot to your language's server, and do not add Patchbay to
;; `eglot-server-programs'.  This file talks to Patchbay on a connection of its own, started on first use.
;;
;; After C-c b:  e edit   q ask   E, Q the same, as a follow-up   RET answer   t steer   @ attach   h hand over
;;               s show   y accept   n reject   r refine   ; comment   m amend   k check   c cancel
;;               o reopen   u undo   U redo   p preview   f finish   v this conversation   l all conversations
;;               L all runs   w rewind   R review   M commit message   x resolve   i status   d doctor
;;               a code actions: accept or reject the hunk at point, rewind to a turn, fix a diagnostic, ...
;; With M-x: patchbay-finish-amend, patchbay-fixup, patchbay-race, patchbay-team and patchbay-trust.

(require 'flymake)
(require 'jsonrpc)
(require 'url-util)

(defvar patchbay-command '("@COMMAND@"))
(defvar patchbay-settings nil "Patchbay's settings, such as (:backend \"claude\" :review \"apply\").")
(defvar patchbay--server nil)
(defvar patchbay--known nil "What the server was last told: (URI VERSION MODIFIED) for each file.")
(defvar patchbay--running nil "A (TOKEN . STAGE) for each run under way.")
(defvar patchbay--history nil)
(defvar patchbay--attachments nil "The URIs of the files for the next prompt.")
(defvar-local patchbay--is-page nil "Whether this is a page of a run, such as its diff or answer.")

;;;; Files and positions

(defun patchbay--uri-of (file)
  (concat "file:///" (url-hexify-string (string-remove-prefix "/" (expand-file-name file))
                                        (cons ?/ url-unreserved-chars))))

(defun patchbay--uri ()
  "The URI of this buffer, if it holds the text of a local file."
  (when (and buffer-file-name enable-multibyte-characters (not (file-remote-p buffer-file-name)))
    (patchbay--uri-of buffer-file-name)))

(defun patchbay--file (uri)
  (let ((path (decode-coding-string (url-unhex-string (substring uri 7) t) 'utf-8)))
    (if (eq system-type 'windows-nt) (substring path 1) path)))

(defun patchbay--range (from to)
  (cl-flet ((position (at) (save-excursion
                             (goto-char at)
                             (list :line (1- (line-number-at-pos nil t)) :character (- at (pos-bol))))))
    (without-restriction (list :start (position from) :end (position to)))))

(defun patchbay--bounds (range)
  (mapcar (lambda (key)
            (save-excursion
              (goto-char (point-min))
              (forward-line (plist-get (plist-get range key) :line))
              (min (pos-eol) (+ (point) (plist-get (plist-get range key) :character)))))
          '(:start :end)))

(defun patchbay--tell (method document &rest more)
  (jsonrpc-notify patchbay--server method `(:textDocument ,document ,@more)))

(defun patchbay--sync-buffer (uri)
  (pcase-let ((`(,told ,was-modified) (alist-get uri patchbay--known nil nil #'equal))
              (version (buffer-chars-modified-tick)))
    (unless (eql told version)
      (let ((text (without-restriction (buffer-substring-no-properties (point-min) (point-max)))))
        (unless told
          (patchbay--tell :textDocument/didOpen `(:uri ,uri :languageId "" :version ,version :text ,text)))
        (when (or told (buffer-modified-p))
          (patchbay--tell :textDocument/didChange `(:uri ,uri :version ,version) :contentChanges `[(:text ,text)])
          (setq was-modified t))))
    (when (and was-modified (not (buffer-modified-p)))
      (patchbay--tell :textDocument/didSave `(:uri ,uri)))
    (list uri version (buffer-modified-p))))

(defun patchbay--sync ()
  "Tell the server of each file that was opened, changed, saved or closed."
  (when (and patchbay--server (jsonrpc-running-p patchbay--server))
    (let (known)
      (dolist (buffer (buffer-list))
        (with-current-buffer buffer
          ;; A buffer that is merely behind its file holds no work, and JSON cannot carry raw bytes.
          (when-let* ((uri (patchbay--uri))
                      ((or (buffer-modified-p) (verify-visited-file-modtime)))
                      (state (ignore-errors (patchbay--sync-buffer uri))))
            (push state known))))
      (pcase-dolist (`(,uri) patchbay--known)
        (unless (assoc uri known) (patchbay--tell :textDocument/didClose `(:uri ,uri))))
      (setq patchbay--known known))))

;;;; What the server sends

(defun patchbay--apply (change)
  "Carry out one CHANGE of a workspace edit."
  (cl-destructuring-bind (&key kind uri oldUri newUri textDocument edits &allow-other-keys) change
    (with-current-buffer (or (get-file-buffer (patchbay--file (or uri oldUri (plist-get textDocument :uri))))
                             (error "The file was closed"))
      (pcase kind
        ("delete" (delete-file buffer-file-name) (set-buffer-modified-p nil) (kill-buffer))
        ("rename" (rename-file buffer-file-name (patchbay--file newUri))
         (set-visited-file-name (patchbay--file newUri) t t))
        (_ (unless (eql (plist-get textDocument :version) (buffer-chars-modified-tick))
             (error "The buffer has a newer version"))
           (undo-boundary)
           (without-restriction
             (atomic-change-group
               (seq-doseq (edit (reverse edits))
                 (pcase-let ((`(,from ,to) (patchbay--bounds (plist-get edit :range))))
                   (save-excursion ; In this order, point and marks just after the lines stay after them.
                     (goto-char to)
                     (insert-before-markers (plist-get edit :newText))
                     (delete-region from to))))))
           (undo-boundary))))))

(define-minor-mode patchbay-conversation-mode
  "Write your next turn at the end of this conversation, and send it."
  :keymap (define-keymap "C-c C-c" #'patchbay-send-edit "C-c C-q" #'patchbay-send-question)
  (setq header-line-format (and patchbay-conversation-mode " C-c C-c sends an edit, and C-c C-q a question")))

(defun patchbay--show (file focus selection)
  "Show FILE.  A model wrote it, so its local variables do not count."
  (let ((enable-local-variables nil) (revert-without-query '(".")))
    (with-current-buffer (find-file-noselect file)
      (cond ((string-match-p "/runs/[[:xdigit:]]+/editable/" file))
            ((string-match-p "/conversation[-0-9]*\\.md\\'" file) (patchbay-conversation-mode 1))
            (t (view-mode 1)))
      (when selection (goto-char (car (patchbay--bounds selection))))
      (setq patchbay--is-page t word-wrap t)
      ;; The pages share one window.  Unasked, no other page comes under the cursor.
      (let* ((is-talk patchbay-conversation-mode)
             (is-free (lambda (window)
                        (with-current-buffer (window-buffer window)
                          (and patchbay--is-page (not (buffer-modified-p))
                               (or focus (not (eq window (selected-window))) (and is-talk patchbay-conversation-mode))))))
             (shared (or (get-buffer-window) (get-window-with-predicate is-free)))
             (window (or shared (display-buffer (current-buffer) '(nil (inhibit-same-window . t))))))
        (when shared (set-window-buffer window (current-buffer)))
        (when (and window selection) (set-window-point window (point)))
        (when (and window focus) (select-window window))))))

(defun patchbay--mark (uri marks)
  "Show MARKS, which are hunks and a review's findings, in the buffer of URI."
  (when-let* ((buffer (get-file-buffer (patchbay--file uri))))
    (with-current-buffer buffer
      (without-restriction
        (remove-overlays nil nil 'patchbay t)
        (seq-doseq (mark marks)
          (let ((overlay (apply #'make-overlay (patchbay--bounds (plist-get mark :range))))
                (words (plist-get mark :message)))
            (overlay-put overlay 'patchbay t)
            (overlay-put overlay 'help-echo words)
            (if (equal (plist-get mark :source) "patchbay")
                (overlay-put overlay 'face 'secondary-selection)
              (overlay-put overlay 'patchbay-finding mark)
              (overlay-put overlay 'after-string (propertize (concat "  " words) 'face 'warning)))))))))

(defun patchbay--answer (_ method params)
  (pcase method
    ('workspace/applyEdit
     (prog1 (condition-case problem
                (progn (seq-do #'patchbay--apply (plist-get (plist-get params :edit) :documentChanges)) '(:applied t))
              (error `(:applied :json-false :failureReason ,(error-message-string problem))))
       (patchbay--sync)))
    ('window/showDocument
     (patchbay--show (patchbay--file (plist-get params :uri)) (eq (plist-get params :takeFocus) t)
                     (plist-get params :selection))
     (patchbay--sync)
     '(:success t))
    ('workspace/configuration (make-vector (length (plist-get params :items)) patchbay-settings))
    ('window/workDoneProgress/create nil)
    (_ (jsonrpc-error :code -32601 :message "Method not found"))))

(defun patchbay--hear (_ method params)
  (pcase method
    ('window/showMessage (message "%s" (plist-get params :message)))
    ('textDocument/publishDiagnostics (patchbay--mark (plist-get params :uri) (plist-get params :diagnostics)))
    ('patchbay/reread
     (when-let* ((page (get-file-buffer (patchbay--file (plist-get params :uri)))) ((not (buffer-modified-p page))))
       (with-current-buffer page (revert-buffer t t t))
       (patchbay--sync)))
    ('$/progress
     (cl-destructuring-bind (&key kind message &allow-other-keys) (plist-get params :value)
       (setf (alist-get (plist-get params :token) patchbay--running nil t #'equal)
             (unless (equal kind "end") message))
       (unless (equal kind "end") (let (message-log-max) (message "Patchbay: %s" message))))
     (force-mode-line-update t))))

(defun patchbay--mode-line ()
  (string-replace "%" "%%" (format "[Patchbay: %s] " (truncate-string-to-width (cdar patchbay--running) 24))))

;;;; Commands

(defun patchbay--connect ()
  (let* ((default-directory (expand-file-name "~/"))
         (server (jsonrpc-process-connection
                  :name "patchbay" :request-dispatcher #'patchbay--answer :notification-dispatcher #'patchbay--hear
                  :on-shutdown (lambda (_) (setq patchbay--running nil))
                  :process (lambda ()
                             (make-process :name "patchbay" :command patchbay-command :connection-type 'pipe :noquery t
                                           :coding 'utf-8-emacs-unix :stderr (get-buffer-create "*patchbay stderr*"))))))
    (jsonrpc-request server :initialize
                     `( :processId ,(emacs-pid) :clientInfo (:name "emacs")
                        :capabilities ( :general (:positionEncodings ["utf-32"]) :experimental (:patchbayPages t)
                                        :window (:workDoneProgress t :showDocument (:support t))
                                        :workspace ( :applyEdit t :configuration t
                                                     :workspaceEdit (:resourceOperations ["rename" "delete"]))))
                     :timeout 30)
    (jsonrpc-notify server :initialized (make-hash-table))
    (setq patchbay--server server patchbay--known nil)))

(defun patchbay--prepare ()
  "Bring the server up to date, and return the URI of this file or directory."
  (when (file-remote-p default-directory) (user-error "Patchbay needs a local project"))
  (if (and patchbay--server (jsonrpc-running-p patchbay--server))
      (jsonrpc-notify patchbay--server :workspace/didChangeConfiguration '(:settings nil))
    (patchbay--connect))
  (when (and buffer-file-name (file-exists-p buffer-file-name) (not (buffer-modified-p))
             (not (verify-visited-file-modtime)))
    (revert-buffer t t t))
  (patchbay--sync)
  (cond ((string-match "/\\.git/\\'" default-directory)
         (patchbay--uri-of (substring default-directory 0 (match-beginning 0))))
        ((not buffer-file-name) (patchbay--uri-of default-directory))
        ((car (assoc (patchbay--uri) patchbay--known)))
        (t (user-error "This buffer holds bytes that are not text"))))

(defun patchbay--put-question-away ()
  (dolist (window (window-list))
    (with-current-buffer (window-buffer window)
      (when (and patchbay--is-page (string-match-p "/runs/[[:xdigit:]]+/\\(question\\|editable/plan/\\)" buffer-file-name))
        (set-buffer-modified-p nil)
        (if (one-window-p) (bury-buffer) (delete-window window))))))

(defun patchbay--execute (command arguments &optional on-reply)
  (when (equal command "patchbay.answer") (patchbay--put-question-away))
  ;; What was written on a conversation's page has been sent.
  (when (and patchbay-conversation-mode (member command '("patchbay.edit" "patchbay.ask" "patchbay.steer" "patchbay.answer")))
    (set-buffer-modified-p nil))
  (jsonrpc-async-request patchbay--server :workspace/executeCommand `(:command ,command :arguments ,arguments)
                         :timeout nil :success-fn (or on-reply #'ignore)
                         :error-fn (lambda (problem) (message "Patchbay: %s" (plist-get problem :message)))))

(defun patchbay--do (verb &rest argument)
  (patchbay--execute (concat "patchbay." verb) `[(:uri ,(patchbay--prepare) ,@argument)]))

(defun patchbay--fetch (verb &rest argument)
  "Wait for the reply to VERB with ARGUMENT."
  (let ((params `(:command ,(concat "patchbay." verb) :arguments [(:uri ,(patchbay--prepare) ,@argument)])))
    (condition-case problem (jsonrpc-request patchbay--server :workspace/executeCommand params :timeout 30)
      (jsonrpc-error (user-error "Patchbay: %s" (alist-get 'jsonrpc-error-message (cdr problem)))))))

(defun patchbay--read (what) (read-string (format "Patchbay %s: " what) nil 'patchbay--history))

(defun patchbay--choose (choices must-match)
  (minibuffer-with-setup-hook #'minibuffer-completion-help
    (minibuffer-with-setup-hook (lambda () (use-local-map (define-keymap :parent (current-local-map) "SPC" nil "?" nil)))
      (let ((completion-ignore-case t) (completions-sort nil))
        (completing-read "Patchbay: " choices nil must-match)))))

(defun patchbay--start (verb prompt &optional conversation)
  (when (and (use-region-p) (not buffer-file-name)) (user-error "Save this buffer first, or give no region"))
  (patchbay--do verb :prompt prompt :conversation conversation :attach (vconcat patchbay--attachments)
                :range (and (use-region-p) (patchbay--range (region-beginning) (region-end))))
  (setq patchbay--attachments nil)
  (deactivate-mark))

(defun patchbay-edit (prompt)
  "Have the agent do PROMPT, on the region if it is active."
  (interactive (list (patchbay--read "edit")))
  (patchbay--start "edit" prompt))

(defun patchbay-ask (question)
  "Ask the agent QUESTION, about the region if it is active."
  (interactive (list (patchbay--read "ask")))
  (patchbay--start "ask" question))

(defun patchbay-continue (prompt)
  "Have the agent of the last conversation do PROMPT."
  (interactive (list (patchbay--read "continue")))
  (patchbay--start "edit" prompt "last"))

(defun patchbay-discuss (question)
  "Ask QUESTION in the last conversation."
  (interactive (list (patchbay--read "discuss")))
  (patchbay--start "ask" question "last"))

(defun patchbay-refine (feedback)
  "Continue the last run with FEEDBACK."
  (interactive (list (patchbay--read "refine")))
  (patchbay--do "refine" :feedback feedback))

(defun patchbay-comment (text)
  "Refine the proposal with TEXT, which is about the line of its diff at point."
  (interactive (list (if patchbay--is-page (patchbay--read "comment") (user-error "Comment on a line of the diff"))))
  (patchbay--do "refine" :feedback text :comment (1- (line-number-at-pos nil t))))

(defun patchbay-steer (text)
  "Tell the running agent TEXT."
  (interactive (list (patchbay--read "steer")))
  (patchbay--do "steer" :text text))

(defun patchbay-answer ()
  "Show the agent's open question.  Answer it with an option, or in other words."
  (interactive)
  (let* ((run (patchbay--fetch "show" :what "question"))
         (question (plist-get run :question))
         (options (mapcar (lambda (option) (cons (plist-get option :label) (plist-get option :id)))
                          (plist-get question :options)))
         (said (if options (patchbay--choose options nil) (patchbay--read "answer")))
         (option (cdr (or (assoc-string said options t) (rassoc said options)))))
    (unless (string-empty-p said)
      (patchbay--do "answer" :id (plist-get run :id) :question (plist-get question :id) :text (unless option said)
                    ;; Words alone would become the plan.
                    :option (or option (and (equal (plist-get question :kind) "plan") "reject"))))))

(defun patchbay-attach (file)
  "Attach FILE to the next prompt."
  (interactive "fPatchbay attach: ")
  (add-to-list 'patchbay--attachments (patchbay--uri-of file) t))

(defun patchbay-hand-over (backend)
  "Have BACKEND go on with the last run."
  (interactive (list (patchbay--choose (seq-keep (lambda (each)
                                                   (and (eq (plist-get each :available) t) (plist-get each :name)))
                                                 (patchbay--fetch "listBackends"))
                                       nil)))
  (patchbay--do "refine" :backend backend))

(defun patchbay-race (backends prompt)
  "Have each of BACKENDS, which commas separate, do PROMPT."
  (interactive (list (patchbay--read "race, with backends") (patchbay--read "race")))
  (patchbay--do "race" :backends (vconcat (split-string backends "," t " +")) :prompt prompt))

(defun patchbay-team (file)
  "Run the team of FILE, and ask for its inputs."
  (interactive "fPatchbay team: ")
  (patchbay--prepare)
  (let ((uri (patchbay--uri-of file)) inputs)
    (cl-loop for (name value) on (jsonrpc-request patchbay--server :patchbay/teamInputs `(:uri ,uri)) by #'cddr
             for typed = (read-string (format-prompt "%s" value (substring (symbol-name name) 1)))
             unless (string-empty-p typed) do (setq inputs (plist-put inputs name typed)))
    (patchbay--do "team" :file uri :inputs (or inputs (make-hash-table)))))

(defun patchbay-rewind ()
  "Take back the words and the code after a turn of the last conversation."
  (interactive)
  (let* ((last (seq-first (append (patchbay--fetch "conversations" :limit 1) '(nil))))
         (turns (seq-map-indexed (lambda (id index)
                                   (let ((run (seq-first (patchbay--fetch "runs" :id id))))
                                     (cons (format "%d. %s" (1+ index) (car (string-lines (plist-get run :prompt)))) id)))
                                 (butlast (append (plist-get last :runs) nil)))))
    (unless turns (user-error "There is no earlier turn to go back to"))
    (when-let* ((id (cdr (assoc (patchbay--choose turns t) turns))))
      (patchbay--do "rewind" :id id))))

(defun patchbay-resolve ()
  "Resolve the merge conflict at point."
  (interactive)
  (patchbay--do "edit" :action "resolve" :range (patchbay--range (pos-bol) (pos-bol 2))))

(defun patchbay-commit-message ()
  "Have the message for what is staged written.
In a commit's buffer, it goes there."
  (interactive)
  (let ((buffer (and buffer-file-name (string-suffix-p "/COMMIT_EDITMSG" buffer-file-name) (current-buffer))))
    (patchbay--execute "patchbay.ask" `[(:uri ,(patchbay--prepare) :action "commit_message" :wait t)]
                       (lambda (run)
                         (when (and (buffer-live-p buffer) (equal (plist-get run :status) "answered"))
                           (with-current-buffer buffer
                             (save-excursion
                               (goto-char (point-min))
                               (insert (string-trim (plist-get run :output)) "\n"))))))))

(defun patchbay-status ()
  "Say which backend is ready, what today has cost and what is left to finish."
  (interactive)
  (cl-destructuring-bind (&key backend available reason cost_today unfinished &allow-other-keys) (patchbay--fetch "status")
    (message "Patchbay: %s Today has cost $%.2f. Runs to finish: %d."
             (if (eq available t) (format "%s is ready." backend) reason) (or cost_today 0) unfinished)))

(defun patchbay-doctor (live)
  "Show what is ready, and who would pay.
With a prefix argument, LIVE, also make one tiny real request."
  (interactive "P")
  (patchbay--execute "patchbay.doctor" `[(:uri ,(patchbay--prepare) :live ,(if live t :json-false))]
                     (lambda (reply) (with-output-to-temp-buffer "*Patchbay doctor*" (princ (plist-get reply :text))))))

(defun patchbay-trust (revoke)
  "Let this project's own settings take effect.
With a prefix argument, REVOKE that."
  (interactive "P")
  (patchbay--do "trust" :revoke (if revoke t :json-false)))

(defun patchbay-review () "Review the uncommitted changes." (interactive) (patchbay--do "ask" :action "review"))
(defun patchbay-runs () "List the runs." (interactive) (patchbay--do "show" :what "runs"))
(defun patchbay-reopen () "Make the rejected hunks pending again." (interactive) (patchbay--do "reopen"))
(defun patchbay-preview () "Show what finishing would commit." (interactive) (patchbay--do "finishSession" :preview t))
(defun patchbay-amend () "Open the proposed file.  Saving amends it." (interactive) (patchbay--do "show" :what "proposed"))
(defun patchbay-check () "Check the proposal again." (interactive) (patchbay--do "check"))
(defun patchbay-conversation () "Show the conversation." (interactive) (patchbay--do "show" :what "conversation"))
(defun patchbay-conversations () "List the conversations." (interactive) (patchbay--do "show" :what "conversations"))
(defun patchbay-show () "Show the last run's diff, answer or log." (interactive) (patchbay--do "show"))
(defun patchbay-accept () "Accept the proposal." (interactive) (patchbay--do "accept"))
(defun patchbay-reject () "Reject the proposal." (interactive) (patchbay--do "reject"))
(defun patchbay-cancel () "Cancel the run." (interactive) (patchbay--do "cancel"))
(defun patchbay-undo () "Take the last landing back." (interactive) (patchbay--do "undo"))
(defun patchbay-redo () "Land again what was undone." (interactive) (patchbay--do "redo"))
(defun patchbay-finish () "Commit the session on your branch." (interactive) (patchbay--do "finishSession"))
(defun patchbay-finish-amend () "Add the session to the last commit." (interactive) (patchbay--do "finishSession" :amend t))
(defun patchbay-fixup (commit) "Finish as a fixup of COMMIT." (interactive "sFix up: ") (patchbay--do "finishSession" :fixup commit))

(defun patchbay--actions (from to diagnostics)
  "The code actions between FROM and TO, each as (TITLE . COMMAND)."
  (let ((params `( :textDocument (:uri ,(patchbay--prepare)) :range ,(patchbay--range from to)
                   :context (:diagnostics ,diagnostics))))
    (mapcar (lambda (action)
              (cons (string-remove-prefix "Patchbay: " (plist-get action :title)) (plist-get action :command)))
            (jsonrpc-request patchbay--server :textDocument/codeAction params))))

(defun patchbay--send (command)
  "Send the turn at the end of a conversation's page by COMMAND.
While its agent is running, the words steer it or answer it."
  (let* ((has-words (lambda (offered)
                      (let ((argument (seq-first (plist-get offered :arguments))))
                        (or (plist-get argument :text)
                            (and (plist-get argument :prompt) (equal (plist-get offered :command) command))))))
         (chosen (or (seq-find has-words (mapcar #'cdr (patchbay--actions (point-max) (point-max) [])))
                     (user-error "Write your next turn at the end of this page first"))))
    (patchbay--execute (plist-get chosen :command) (plist-get chosen :arguments))))

(defun patchbay-send-edit () "Send your next turn as an edit." (interactive) (patchbay--send "patchbay.edit"))
(defun patchbay-send-question () "Send your next turn as a question." (interactive) (patchbay--send "patchbay.ask"))

(defun patchbay-actions ()
  "Choose a code action for the region or point, or for Flymake's findings there."
  (interactive)
  (pcase-let* ((`(,from . ,to) (if (use-region-p) (car (region-bounds)) (cons (point) (point))))
               (problems (mapcar (lambda (found)
                                   (list :message (flymake-diagnostic-text found)
                                         :range (patchbay--range (flymake-diagnostic-beg found)
                                                                 (flymake-diagnostic-end found))))
                                 (flymake-diagnostics (min from (pos-bol)) (max to (pos-eol)))))
               (findings (seq-keep (lambda (overlay) (overlay-get overlay 'patchbay-finding))
                                   (overlays-in (min from (pos-bol)) (max to (pos-eol)))))
               (menu (patchbay--actions from to (vconcat findings problems)))
               (_ (unless menu (user-error "Patchbay has nothing to do here")))
               (choice (patchbay--choose menu t)))
    (when-let* ((command (cdr (assoc choice menu))))
      (deactivate-mark)
      (patchbay--execute (plist-get command :command) (plist-get command :arguments)))))

(defvar-keymap patchbay-map
  "e" #'patchbay-edit "q" #'patchbay-ask "r" #'patchbay-refine "a" #'patchbay-actions "s" #'patchbay-show
  "y" #'patchbay-accept "n" #'patchbay-reject "c" #'patchbay-cancel "u" #'patchbay-undo "U" #'patchbay-redo
  "f" #'patchbay-finish "E" #'patchbay-continue "Q" #'patchbay-discuss "RET" #'patchbay-answer "t" #'patchbay-steer
  "@" #'patchbay-attach "h" #'patchbay-hand-over ";" #'patchbay-comment "m" #'patchbay-amend "k" #'patchbay-check
  "v" #'patchbay-conversation "l" #'patchbay-conversations "L" #'patchbay-runs "o" #'patchbay-reopen
  "p" #'patchbay-preview "w" #'patchbay-rewind "R" #'patchbay-review "M" #'patchbay-commit-message
  "x" #'patchbay-resolve "i" #'patchbay-status "d" #'patchbay-doctor)

(keymap-global-set "C-c b" patchbay-map)
(add-to-list 'mode-line-misc-info '(patchbay--running (:eval (patchbay--mode-line))))
(cancel-function-timers #'patchbay--sync)
(run-with-idle-timer 0.2 t #'patchbay--sync)
(provide 'patchbay)
